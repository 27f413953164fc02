"""An adapter for each agent SDK: its runs, tools and sessions."""
