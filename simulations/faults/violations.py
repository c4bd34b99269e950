"""How an audit says that a promise was broken."""


class ViolationError(AssertionError):
    pass


def require(condition: object, promise: str) -> None:
    if not condition:
        raise ViolationError(promise)
