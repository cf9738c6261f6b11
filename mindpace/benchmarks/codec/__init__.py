"""The time that one streamed codec frame takes, beside other decoders."""
