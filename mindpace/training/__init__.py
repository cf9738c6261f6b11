"""One training loop, and a short recipe for each thing that it trains."""
