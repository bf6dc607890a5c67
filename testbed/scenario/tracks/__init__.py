"""From a GPS track or a route file to the waypoints and times that a scenario stores."""
