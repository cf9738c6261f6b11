"""What thinking gains in accuracy and costs in time, for each way of pacing it."""
