workspace(name = "cardless")

load("//third_party:repositories.bzl", "cardless_repositories")

cardless_repositories()
