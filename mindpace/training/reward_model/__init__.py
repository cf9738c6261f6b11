"""The `reward-model` recipe: a Bradley-Terry model of how speech is delivered."""
