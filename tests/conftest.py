pytest_plugins = ["tools.cudasim.plugin"]
