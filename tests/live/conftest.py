def pytest_collection_modifyitems(config, items):
    """Having a key in the environment is not asking to spend money."""
    if config.getoption("markexpr") != "live":
        items[:] = [item for item in items if not item.get_closest_marker("live")]
