"""Many runs: a matrix of cases, flown on cores, boards or a cluster."""
