from .container import FORMAT_VERSION as FORMAT_VERSION
from .container import FileFormatError as FileFormatError
from .saving import describe as describe
from .saving import load as load
from .saving import save as save
from .saving import verify as verify
