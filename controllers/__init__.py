"""The onboard stack after the tracker: the estimator, the followers, the envelope and the link to the vehicle."""
