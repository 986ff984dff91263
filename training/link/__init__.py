"""All that lies between a model's two methods. `simulate` puts it together."""
