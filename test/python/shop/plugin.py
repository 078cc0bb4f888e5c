import h

h.recent.append("plugin")


@h.register
def export():
    return "exported"
