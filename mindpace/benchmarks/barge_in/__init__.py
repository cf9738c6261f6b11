"""`mindpace bench barge-in`: how Realtime servers take turns."""
