"""Running tasks here, on local processes or on a Ray cluster, and other people's agents in processes of their own."""
