"""The public names by topic, which `steadfit` offers as its own."""

from steadfit._api.curves import *  # noqa: F403
from steadfit._api.detection import *  # noqa: F403
from steadfit._api.fitting import *  # noqa: F403
from steadfit._api.images import *  # noqa: F403
from steadfit._api.methods import *  # noqa: F403
from steadfit._api.shapes import *  # noqa: F403
