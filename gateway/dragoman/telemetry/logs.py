"""Where the log goes."""

import logging


def configure_logging(level: str) -> None:
    logging.basicConfig(level=level.upper(), format="%(levelname)s %(name)s %(message)s %(fields)s")
    logging.root.handlers[0].setFormatter(
        logging.Formatter("%(levelname)s %(message)s %(fields)s", defaults={"fields": ""})
    )
