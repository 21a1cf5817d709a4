from regretless.spaces.space import Space
class Paths(Space): pass
