"""A small gated network, trained without labels. Only `network`, `losses` and `descent` import torch."""
