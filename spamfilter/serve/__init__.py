"""The daemon: milter and spamd as protocols without sockets, and one server under them."""
