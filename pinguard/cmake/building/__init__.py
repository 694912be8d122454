"""What the build rules run: probe.py once in each build, then launcher.py or command.py for each step."""
