from lmmbridge.inference.result import Result


class Fit(Result):
    pass
