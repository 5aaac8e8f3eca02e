from .vector_memory import VectorMemory as VectorMemory
