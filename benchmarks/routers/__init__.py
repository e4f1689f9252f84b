"""How good are the routers, and for how many calls? Run: python -m benchmarks.routers DATA_DIR"""
