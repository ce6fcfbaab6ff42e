"""The daemon: milter, spamd and HTTP as protocols without sockets, and one server under them."""
