"""One small file for each agent SDK: its runs, tools and sessions."""
