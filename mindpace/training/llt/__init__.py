"""`mindpace train llt`: Long Listening Thoughts, which teach close listening and self-correction."""
