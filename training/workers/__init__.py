"""Running tasks here, on local processes or on a Ray cluster, and keeping other people's agents at arm's length."""
