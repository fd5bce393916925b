def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=1, help="chooses the random expressions")
    parser.addoption("--count", type=int, default=6000, help="how many expressions to compare")
