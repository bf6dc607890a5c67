"""`testbed identify`: an airframe and its PX4 parameters, from a flight log."""
