"""How a worker steps real objects. Only a worker imports these."""
