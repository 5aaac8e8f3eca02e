from .deduplication import Duplicates as Duplicates
from .text_memory import TextMemory as TextMemory
from .vector_memory import VectorMemory as VectorMemory
