import os

OFFLINE = {"TAU_OFFLINE": "1", "TAU_NO_UPDATE_CHECK": "1"}
os.environ.update(OFFLINE)
