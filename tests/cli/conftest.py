from tests.cli.page import driver, open_report

__all__ = ["driver", "open_report"]
