"""Reading tables, archives and images, and downloading them."""
