"""`testbed fly`."""


def fly() -> None:
    raise NotImplementedError
