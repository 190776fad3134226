"""What the trainer and the service both stand on: markets, accounts, policies, the step."""
