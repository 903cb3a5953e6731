"""What leaves a run as files for people and other programs: tables and pictures."""
