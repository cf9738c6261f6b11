"""The engine that runs the models, and the server that streams calls through it."""
