"""From a provider's spec to the provider: the catalog, keys, validation and health."""
