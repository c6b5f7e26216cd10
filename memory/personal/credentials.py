"""Personal memory refuses and blanks what `hosting.credentials` takes for a credential."""

from hosting.credentials.text import blank_credentials, holds_credential

__all__ = ["blank_credentials", "holds_credential"]
