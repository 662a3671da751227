"""The registry's entry for "none"."""

from fedsom.encoders.interface import EncoderEntry, EncoderInput, FittedEncoder, Options


class IdentityEntry(EncoderEntry):
    def fit(self, given: EncoderInput, options: Options) -> FittedEncoder:
        return FittedEncoder(None, given.rows)

    def fits_means(self, options: Options) -> bool:
        return True
