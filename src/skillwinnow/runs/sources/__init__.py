"""Find log files and iterate over their records, in any layout and compression."""
