pragma solidity ^0.8.0;

// Emits the events of ERC-721 and ERC-1155, as the compiler encodes them.
contract Collectibles {
    event Transfer(address indexed from, address indexed to, uint256 indexed id);
    event TransferSingle(
        address indexed operator, address indexed from, address indexed to, uint256 id, uint256 value);
    event TransferBatch(
        address indexed operator, address indexed from, address indexed to, uint256[] ids, uint256[] values);

    // Takes a token's transfer call, and moves `count` kinds of token in the batch.
    function transfer(address to, uint256 count) external {
        uint256[] memory ids = new uint256[](count);
        uint256[] memory values = new uint256[](count);
        for (uint256 i = 0; i < count; i++) (ids[i], values[i]) = (type(uint256).max - i, i);
        emit Transfer(msg.sender, to, count);
        emit TransferSingle(address(this), msg.sender, to, count, 7);
        emit TransferBatch(address(this), msg.sender, to, ids, values);
    }
}
