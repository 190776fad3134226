# Laid over docker-compose.yml, this runs your own service in place of the demo. Its settings are
# data/qtnet.toml, and its secrets are in .env. See docs/docker.md.
services:
  trainer: !reset null

  service:
    command: [qtnet, serve, --host, 0.0.0.0, --port, "8000"]
    working_dir: /data
    env_file: .env
    depends_on:
      trainer: !reset null
