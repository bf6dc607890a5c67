"""The embedded world behind AirSim's RPC API."""
