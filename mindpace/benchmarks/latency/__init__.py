"""`mindpace bench latency`: how soon Realtime servers answer, and what they give up for it."""
