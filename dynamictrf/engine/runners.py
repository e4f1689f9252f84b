from dynamictrf.engine.client import buy_directly as buy_directly
