"""`python -m qtnet_cli`, the same as `qtnet`."""

from qtnet_cli.main import main

if __name__ == "__main__":
    main()
