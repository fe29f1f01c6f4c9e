"""Who signed: certificates, the organisations that vouch for them, and the policies that ask for them."""
