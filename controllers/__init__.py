"""What turns boxes into setpoints: camera geometry, the estimator, followers and the MAVSDK link."""
