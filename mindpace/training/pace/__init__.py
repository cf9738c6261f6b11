"""The `pace` recipe: think first, speak meanwhile, and call tools."""
