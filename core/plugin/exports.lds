{
  global: cardless_plugin;
  local: *;
};
