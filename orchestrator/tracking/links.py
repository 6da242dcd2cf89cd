def advice(workspace, run):
    return ""
